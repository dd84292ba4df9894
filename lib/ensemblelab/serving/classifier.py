"""A trained library in use: from image files to its members' scores, and to one ONNX file."""

from __future__ import annotations

import io
import json
import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from ensemblelab.core import store
from ensemblelab.core.arrays import Array
from ensemblelab.core.data import as_input
from ensemblelab.core.errors import InputError
from ensemblelab.core.networks import SIZE
from ensemblelab.images.files import ImageFormat
from ensemblelab.models.weights import sample_path
from ensemblelab.serving.export import ensemble_module

if TYPE_CHECKING:
    from ensemblelab.tool.compare.ensemble import Ensemble

LUMA = 19595 / 65536, 38470 / 65536, 7471 / 65536  # Pillow's weights of red, green and blue in a grey level
STRETCHES = (1, 1), (2.3, 3.1), (0.8, 0.7)  # of a sample image's width and height, so that the check covers resizing
# A few pixels in 10,000 are rounded otherwise than by Pillow. A probability may move by 0.01, and by a tenth of its
# size: where the ensemble is sure of every image, only the small probabilities can show a fault.
TOLERANCE, RELATIVE_TOLERANCE = 0.01, 0.1


class ImageClassifier(nn.Module):
    """An ensemble of a library's networks, with the way in which their training images were read.

    As a module, it maps RGB bytes (n, height, width, 3) of any size to the probabilities and the predicted classes.
    """

    def __init__(self, folder: Path, ensemble: Ensemble, skip: bool = True) -> None:
        super().__init__()
        if ensemble.schema.classes.names != store.read_index(folder).classes:
            raise InputError(f"The ensemble has other classes than {folder}. Make it with `ensemblelab fit {folder}`.")
        self.folder, self.ensemble = folder, ensemble
        self.module = ensemble_module(folder, ensemble, decisions=True, skip=skip)
        record = store.read_unchecked(folder, self.module.names[0]).record
        # A member that does not say how its images were read shows at least their channels, in its normalisation.
        unsaid = {"channels": len(self.module.members[0].get_buffer("0.mean").ravel()), "draft": "licence" in record}
        self.format = ImageFormat(tuple(record.get("image_size", SIZE)), **record.get("reading", unsaid))
        self.eval()

    def scores(self, paths: Sequence[str | Path], device: str = "cpu") -> Iterator[tuple[slice, Array]]:
        """Yield the members' logits (images, members, classes) a batch at a time, with the images' positions."""
        # Only decoding finds a file that was cut short. A draft of one pixel is the quickest way to decode.
        for _ in self.format._replace(size=(1, 1), draft=True).batches(paths, "Checking"):
            pass
        self.to(device)
        for rows, images in self.format.batches(paths, "Classifying"):
            with torch.inference_mode():
                logits = self.module.member_scores(as_input(torch.from_numpy(images).to(device)))
            yield rows, logits.cpu().numpy()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pixels = images.permute(0, 3, 1, 2).float()
        if self.format.channels == 1:
            pixels = (pixels * torch.tensor(LUMA)[:, None, None]).sum(1, keepdim=True).round()
        # Pillow resizes first across and then down, and rounds to bytes after each.
        height, width = self.format.size
        for size in (pixels.shape[2], width), (height, width):
            pixels = F.interpolate(pixels, size, mode="bicubic", antialias=True).round().clamp(0, 255)
        return self.module(pixels / 255)

    def to_onnx(self) -> bytes:
        """Return the content of an ONNX file, once it has been checked against `scores`."""
        example = torch.zeros(2, 50, 70, 3, dtype=torch.uint8)  # torch would take a size of 1 for a constant
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        try:
            # torch warns of its own deprecations, and prints a whole graph if it fails.
            with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
                program: Any = torch.onnx.export(
                    self,
                    (example,),
                    dynamic_shapes=({0: "n", 1: "height", 2: "width"},),
                    output_names=["probabilities", "prediction"],
                    verbose=False,
                )
            program.model.producer_name = "ensemblelab"  # which lets a later export replace the file
            program.model.metadata_props["classes"] = json.dumps(self.module.classes)
            for node in program.model.graph.all_nodes():
                node.metadata_props.clear()  # they hold stack traces, and so the paths of this machine
            content = program.model_proto.SerializeToString()
        except Exception as error:  # a user's network may defeat the exporter, or a large one exceed protobuf's 2 GB
            cause = str(error.__cause__ or error).partition("\n")[0]
            raise InputError(f"These networks cannot be written as ONNX: {cause}") from error
        self.check(content)
        return content

    def check(self, content: bytes) -> None:
        """Refuse an ONNX model that disagrees with `predict` on some of the library's images."""
        import onnxruntime

        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        pictures = list(self.sample_pictures())
        theirs = np.concatenate([session.run(None, {"images": np.asarray(each)[None]})[0] for each in pictures])
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{number}.png") for number in range(len(pictures))]
            for picture, path in zip(pictures, paths, strict=True):
                picture.save(path)
            ours = np.concatenate([self.ensemble.model.predict_proba(logits) for _, logits in self.scores(paths)])
        gap = np.abs(theirs - ours).max()
        if gap > TOLERANCE or not np.allclose(theirs, ours, rtol=RELATIVE_TOLERANCE, atol=1e-6):
            raise InputError(
                f"The ONNX model's probabilities differ from predict's, by up to {gap:.2g}, so it was not written. "
                "Upgrade torch, onnxscript and onnxruntime, or use `ensemblelab predict`."
            )

    def sample_pictures(self) -> Iterator[Image.Image]:
        """Yield some test images in several sizes. A library that kept none gets noise."""
        try:
            images = np.load(sample_path(self.folder))
        except (OSError, ValueError, EOFError):  # not there, or cut short
            images = np.random.default_rng(0).integers(256, size=(3, *self.format.size, 3), dtype=np.uint8)
        for image, (across, down) in zip(images, cycle(STRETCHES)):
            picture = Image.fromarray(np.broadcast_to(image, (*image.shape[:2], 3)))
            yield picture.resize((round(across * picture.width), round(down * picture.height)))
