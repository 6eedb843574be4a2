from .analysis.audit import audit as audit
from .analysis.census import census as census
from .analysis.prediction import predict as predict
from .analysis.segregation import segregation as segregation
from .analysis.validation import validate as validate
from .catalogs.catalog import catalog as catalog
from .errors import CarcensusError as CarcensusError
from .errors import InputError as InputError
from .retrieval.clips import clip as clip
from .retrieval.counts import count as count
from .retrieval.preview import preview as preview
from .retrieval.search import search as search
from .sources.fetch import fetch as fetch
from .survey.export import export as export
from .survey.merge import merge as merge
from .survey.scan import scan as scan
from .survey.store import Survey as Survey
from .training.evaluate import evaluate as evaluate
from .training.label import label as label
from .training.train import train as train
from .vision.identify import identify as identify
from .web.app import serve as serve
from .web.notebook import show as show
from .web.report import report as report
from .workflows.demo import demo as demo
from .workflows.run import run as run

__version__: str
