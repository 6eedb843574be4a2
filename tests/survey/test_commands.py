"""The commands as users run them, with the real models on drawn photos."""

import json
import os
import shutil

import pandas as pd
import pytest

from carcensus.survey.scan import scan
from carcensus.survey.store import Survey
from tests.survey.standin import content
from tests.survey.two_nodes import ray_environment
