"""Our versions of the paper's Figures 1 and 2."""

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from ensemblelab.display.plots import ACCENT, GREY, INK


def box(ax: Axes, x: float, y: float, width: float, text: str, colour: str = INK, height: float = 0.2) -> None:
    ax.add_patch(Rectangle((x, y - height / 2), width, height, facecolor="white", edgecolor=colour, clip_on=False))
    ax.text(x + width / 2, y, text, ha="center", va="center", color=colour, size=8.5)


def arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    ax.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": GREY, "shrinkA": 1, "shrinkB": 1})


def single_split(ax: Axes, sizes: Mapping[str, int]) -> None:
    """What each of the three splits is for."""
    uses = "train each\nnetwork", "fit the ensemble's\nweights", "score the\nensemble, once"
    for n, ((name, size), use) in enumerate(zip(sizes.items(), uses, strict=True)):
        x, colour = 0.36 * n, ACCENT if n == 1 else INK
        box(ax, x, 0.8, 0.28, f"{name}: {size:,} images", colour, 0.25)
        box(ax, x, 0.22, 0.28, use, colour, 0.4)
        arrow(ax, (x + 0.14, 0.675), (x + 0.14, 0.42))
        if n:
            arrow(ax, (x - 0.08, 0.22), (x, 0.22))
    ax.set_axis_off()


def convolution(ax: Axes) -> None:
    """The Super Learner as a 1×1 convolution over the members' scores."""
    box(ax, 0, 0.5, 0.1, "image")
    for y, j in (0.85, "1"), (0.55, "2"), (0.12, "m"):
        box(ax, 0.18, y, 0.16, f"network ${j}$")
        box(ax, 0.39, y, 0.16, f"$K$ scores $s_{j}$")
        arrow(ax, (0.1, 0.5), (0.18, y))
        arrow(ax, (0.34, y), (0.39, y))
        arrow(ax, (0.55, y), (0.66, 0.5))
        ax.text(0.6, (y + 0.5) / 2 + (0.09 if y > 0.5 else -0.16), f"$w_{j}$", color=ACCENT, ha="center")
    ax.text(0.26, 0.33, "⋮", ha="center", va="center")
    box(ax, 0.66, 0.5, 0.19, "1×1 convolution\n$\\Sigma_j\\, w_j s_j$", ACCENT, 0.36)
    arrow(ax, (0.85, 0.5), (0.89, 0.5))
    box(ax, 0.89, 0.5, 0.11, "softmax")
    ax.set_axis_off()
