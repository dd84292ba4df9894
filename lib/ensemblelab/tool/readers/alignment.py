from ensemblelab.tool.scores.kinds import FILLS as FILLS
