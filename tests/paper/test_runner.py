"""`reproduce`, on tiny notebooks of these tests' own."""

import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from ensemblelab import InputError
from ensemblelab.paper.notebook import execute, save, without_folders
from ensemblelab.paper.runner import NotebookFailed, choose, reproduce

KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
LACKS_VGG = "from ensemblelab.paper import MissingScores\nraise MissingScores('no vgg16 yet')"


def tiny(*cells, parameters="output = ''"):
    first = new_code_cell(parameters, metadata={"tags": ["parameters"]})
    return new_notebook(cells=[first, *map(new_code_cell, cells)], metadata=KERNEL)


def writes(name, text="''"):
    return f"import pathlib; pathlib.Path(output, {name!r}).write_text({text})"


def sources_of(path):
    return [cell.source for cell in nbformat.read(path, 4).cells]


def edit(path, change):
    notebook = nbformat.read(path, 4)
    change(notebook)
    nbformat.write(notebook, path)
    return path.read_bytes()


def add_notes(notebook):
    notebook.cells.append(new_markdown_cell("MY NOTES"))


@pytest.fixture
def sources(tmp_path):
    (tmp_path / "clone/notebooks").mkdir(parents=True)
    return tmp_path / "clone/notebooks"


def test_a_second_run_keeps_an_edited_notebook_and_writes_its_own_beside_it(sources, tmp_path, capsys):
    nbformat.write(tiny(writes("table.csv", "str(size)"), parameters="output = ''\nsize = 1"), sources / "01_a.ipynb")
    reproduce(tmp_path, {"size": 2}, sources=sources)
    edited = edit(tmp_path / "notebooks/01_a.ipynb", add_notes)
    reproduce(tmp_path, {"size": 3}, sources=sources)
    assert (tmp_path / "notebooks/01_a.ipynb").read_bytes() == edited
    assert "size = 3" in sources_of(tmp_path / "notebooks/regenerated-01_a.ipynb")[1]
    assert (tmp_path / "figures/table.csv").read_text() == "3"
    assert "regenerated-01_a.ipynb" in capsys.readouterr().err


@pytest.mark.parametrize(
    "change",
    [
        add_notes,
        lambda notebook: notebook.cells.pop(),
        lambda notebook: notebook.cells.reverse(),
        lambda notebook: notebook.cells[1].update(source="1 + 2"),
        lambda notebook: notebook.cells[1].metadata.update(tags=["mine"]),
    ],
)
def test_every_kind_of_edit_is_kept_in_the_copy_beside_it_too(change, sources, tmp_path):
    edited = {}
    for _ in range(3):
        path = save(tiny("1 + 1"), sources / "01.ipynb", tmp_path)
        edited[path] = edit(path, change)
    assert len(edited) == 3 and all(path.read_bytes() == content for path, content in edited.items())


@pytest.mark.parametrize("content", [b"<<<<<<< HEAD", b"[]", b"{}", b"\xff\xfe\xfa"])
def test_a_file_that_is_no_longer_a_notebook_is_kept(content, sources, tmp_path):
    (tmp_path / "01.ipynb").write_bytes(content)
    save(tiny(), sources / "01.ipynb", tmp_path)
    assert (tmp_path / "01.ipynb").read_bytes() == content


def test_a_copy_that_was_only_run_again_is_replaced_by_a_later_version(sources, tmp_path):
    path = save(tiny("1 + 1"), sources / "01.ipynb", tmp_path)
    edit(path, lambda notebook: notebook.cells[1].update(execution_count=7))
    assert save(tiny("2 + 2"), sources / "01.ipynb", tmp_path) == path and sources_of(path)[1] == "2 + 2"


def test_in_a_clone_an_edited_notebook_runs_in_place_with_all_its_edits(sources, tmp_path):
    notebook = tiny("size", parameters="output = ''\nsize = 1")
    notebook.cells[1].metadata.slideshow = {"slide_type": "slide"}
    notebook.metadata.authors = [{"name": "me"}]
    add_notes(notebook)
    nbformat.write(notebook, path := sources / "01_a.ipynb")
    reproduce(sources.parent, {"size": 2}, sources=sources)
    reproduce(sources.parent, {}, sources=sources)
    after = nbformat.read(path, 4)
    assert list(sources.iterdir()) == [path] and after.cells[1].outputs[0].data["text/plain"] == "1"
    assert [(c.source, c.metadata) for c in after.cells] == [(c.source, c.metadata) for c in notebook.cells]
    assert after.metadata.authors == notebook.metadata.authors
    assert save(tiny("size"), tmp_path / "installed/01_a.ipynb", sources) != path


def test_in_a_clone_an_edit_that_is_saved_during_the_run_is_kept(sources):
    path, later = sources / "01_a.ipynb", nbformat.writes(tiny("'MY NOTES'"))
    nbformat.write(tiny(f"import pathlib; pathlib.Path({str(path)!r}).write_text({later!r})"), path)
    reproduce(sources.parent, {}, sources=sources)
    assert path.read_text() == later


def test_the_article_runs_last_on_the_others_tables(sources):
    copy = writes("copy.csv", "pathlib.Path(tables, 'table.csv').read_text()")
    nbformat.write(tiny(copy, parameters="output = ''\ntables = ''"), sources / "00_article.ipynb")
    nbformat.write(tiny(writes("table.csv", "'fresh'")), sources / "01_a.ipynb")
    reproduce(sources.parent, {}, sources=sources)
    assert (sources.parent / "figures/copy.csv").read_text() == "fresh"
    assert (sources.parent / "figures/article.html").exists() and len(sources_of(sources / "00_article.ipynb")) == 2


def test_the_article_alone_brings_the_notebooks_that_have_not_run(sources, tmp_path):
    for name in "00_article", "01_a", "02_b":
        (sources / f"{name}.ipynb").touch()
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks/01_a.ipynb").touch()
    assert [path.stem for path in choose(sources, ["00"], tmp_path)] == ["00_article", "02_b"]
    assert [path.stem for path in choose(sources, ["1"], tmp_path)] == ["01_a"]


def test_tables_whose_members_are_there_are_written_and_the_rest_are_named(sources, tmp_path, capsys):
    nbformat.write(tiny("1 / 0"), sources / "00_article.ipynb")
    nbformat.write(tiny(writes("table_01.csv")), sources / "01_whole.ipynb")
    part = tiny(writes("table_07.csv") + "  # paper_table(7", LACKS_VGG, "out.paper_table(8)")
    nbformat.write(part, sources / "02_part.ipynb")
    reproduce(tmp_path, {}, sources=sources)
    assert sorted(path.name for path in (tmp_path / "figures").iterdir()) == ["table_01.csv", "table_07.csv"]
    assert [path.name for path in (tmp_path / "notebooks").iterdir()] == ["01_whole.ipynb"]
    printed = capsys.readouterr().err
    assert all(word in printed for word in ("00_article", "02_part", "Table 8", "vgg16")) and "Table 7" not in printed


def test_a_library_that_serves_no_notebook_is_an_error(sources, tmp_path):
    nbformat.write(tiny(LACKS_VGG), sources / "01_a.ipynb")
    (tmp_path / "figures").mkdir()
    with pytest.raises(InputError):
        reproduce(tmp_path, {}, sources=sources)


def test_a_failed_notebook_is_named_and_changes_nothing(sources):
    nbformat.write(tiny(writes("table.csv"), "1 / 0"), path := sources / "01_bad.ipynb")
    before = path.read_bytes()
    with pytest.raises(NotebookFailed, match=r"01_bad.ipynb.* 3 .*ZeroDivisionError"):
        reproduce(sources.parent, {}, sources=sources)
    assert list(sources.parent.iterdir()) == [sources] and path.read_bytes() == before


def test_a_killed_kernel_is_reported_with_its_notebook(sources):
    nbformat.write(tiny("import os; os._exit(1)"), sources / "01_greedy.ipynb")
    with pytest.raises(NotebookFailed, match=r"01_greedy.ipynb.*kernel died"):
        reproduce(sources.parent, {}, sources=sources)


def test_the_runners_folders_are_removed_whole_even_if_black_has_wrapped_them():
    injected = 'output = (\n    "/a/path"\n)\nmembers = [\n    "nin",\n    "output = 1",\n]\ntables = "x"\n'
    assert without_folders(injected) == "members = ['nin', 'output = 1']"


def test_notebooks_run_on_this_interpreter_whatever_python3_names(sources, tmp_path, monkeypatch):
    (tmp_path / "kernels/python3").mkdir(parents=True)
    (tmp_path / "kernels/python3/kernel.json").write_text('{"argv": ["false"], "language": "python"}')
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    nbformat.write(tiny("import sys", writes("prefix", "sys.prefix")), sources / "01.ipynb")
    reproduce(tmp_path, {}, sources=sources)
    assert (tmp_path / "figures/prefix").read_text() == sys.prefix


@pytest.mark.parametrize(("options", "named"), [("-p scroes x", "scroes"), ("--scores nowhere", "nowhere")])
def test_bad_options_are_refused_before_any_notebook_runs(options, named, cli, tmp_path):
    assert named in cli(f"reproduce out --only 02 {options}", status=2) and not (tmp_path / "out").exists()


def test_printed_text_is_stored_in_one_piece_however_it_arrives(sources, tmp_path):
    nbformat.write(tiny("import time\nprint('a', flush=True)\ntime.sleep(0.3)\nprint('b')"), sources / "01_a.ipynb")
    assert [output.text for output in execute(sources / "01_a.ipynb", {}).cells[-1].outputs] == ["a\nb\n"]
