"""A trained library as one ONNX file, which is checked before it is written."""

import io
import json
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import redirect_stderr
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from ensemblelab.core.data import as_input
from ensemblelab.core.errors import InputError
from ensemblelab.models.weights import sample_images
from ensemblelab.serving.classifier import ImageClassifier

LUMA = 19595 / 65536, 38470 / 65536, 7471 / 65536  # Pillow's weights of red, green and blue in a grey level
STRETCHES = (1, 1), (2.3, 3.1), (0.8, 0.7)  # of a sample image's width and height, so that the check covers resizing
# A few pixels in 10,000 are rounded otherwise than by Pillow. A probability may move by 0.01, and by a tenth of its
# size: where the ensemble is sure of every image, only the small probabilities can show a fault.
TOLERANCE, RELATIVE_TOLERANCE = 0.01, 0.1


class OnnxModel(nn.Module):
    """It maps RGB bytes (n, height, width, 3) of any size to the probabilities and the predicted classes."""

    def __init__(self, classifier: ImageClassifier, skip: bool = True) -> None:
        super().__init__()
        self.classifier, self.format = classifier, classifier.format
        self.module = classifier.module(decisions=True, skip=skip)
        self.eval()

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
        """Return the content of an ONNX file, once it has been checked."""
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
            program.model.producer_name = "ensemblelab"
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
        """Refuse an ONNX model that disagrees with `predict`, in float32, on some of the library's images."""
        import onnxruntime

        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        pictures = list(self.sample_pictures())
        theirs = np.concatenate([session.run(None, {"images": np.asarray(each)[None]})[0] for each in pictures])
        images = []
        with tempfile.TemporaryDirectory() as folder:
            for picture in pictures:
                picture.save(path := Path(folder, "picture.png"))
                images.append(self.format.read(path))
        with torch.inference_mode():
            logits = self.module.member_scores(as_input(torch.from_numpy(np.stack(images))))
        ours = self.classifier.ensemble.model.predict_proba(logits.numpy())
        gap = np.abs(theirs - ours).max()
        if gap > TOLERANCE or not np.allclose(theirs, ours, rtol=RELATIVE_TOLERANCE, atol=1e-6):
            raise InputError(
                f"The ONNX model's probabilities differ from predict's, by up to {gap:.2g}, so it was not written. "
                "Upgrade torch, onnxscript and onnxruntime, or use `ensemblelab predict`."
            )

    def sample_pictures(self) -> Iterator[Image.Image]:
        """Yield some test images in several sizes. A library that kept none gets noise."""
        images = sample_images(self.classifier.folder)
        if images is None:
            images = np.random.default_rng(0).integers(256, size=(3, *self.format.size, 3), dtype=np.uint8)
        for image, (across, down) in zip(images, cycle(STRETCHES)):
            picture = Image.fromarray(np.broadcast_to(image, (*image.shape[:2], 3)))
            yield picture.resize((round(across * picture.width), round(down * picture.height)))
