"""What a user would write with timm and scikit-learn, as a peer for photos.py.

python benchmarks/photos_by_hand.py BACKBONE TRAINING_FOLDER NEW_FOLDER OUT.csv
"""

import sys

import pandas as pd
import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

backbone, training_folder, new_folder, out = sys.argv[1:]
size = 224 if backbone.startswith("vit") else None  # DINOv2's own 518 pixels would take six times as long
model = timm.create_model(backbone, pretrained=True, num_classes=0, img_size=size).eval()
transform = timm.data.create_transform(**timm.data.resolve_data_config({"input_size": (3, 224, 224)}, model=model))
training, new = ImageFolder(training_folder, transform), ImageFolder(new_folder, transform)
with torch.inference_mode():
    known, unknown = (torch.cat([model(x) for x, _ in DataLoader(each, 16)]).numpy() for each in (training, new))
head = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(known, training.targets)
names = [training.classes[label] for label in head.predict(unknown)]
pd.DataFrame({"id": [path for path, _ in new.samples], "prediction": names}).to_csv(out, index=False)
