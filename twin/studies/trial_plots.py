"""The comparison of the models as one page that needs no network."""

from collections.abc import Iterator
from html import escape
from itertools import groupby

from plotly import graph_objects as go
from plotly.colors import qualitative
from plotly.subplots import make_subplots

from damtwin.solver.predict.training import MODELS
from damtwin.twin import times
from damtwin.twin.progress import Progress
from damtwin.twin.requests import Answer
from damtwin.twin.rules.trials import PlotEvaluation
from damtwin.twin.studies import pages
from damtwin.twin.studies.trials import Trial, tried
from damtwin.twin.view import View

_TITLES = ("From the loads alone", "One reading ahead")
_SCORES = {"rmse": "RMSE", "mae": "MAE", "maxe": "MAXE", "r2": "R²", "in_band": "In the band"}
_SHOWN = ("auto", "hst", "lstm")
_STYLE = """table { border-collapse: collapse } td, th { padding: 2px 12px; text-align: right }
tr { border-bottom: 1px solid #ddd }"""


def page(view: View, request: PlotEvaluation, progress: Progress) -> Answer:
    """Return the scores, and as `page` their tables and plots in HTML."""
    answer, trials = tried(view, request, progress)
    title = f"{view.state.name}: behaviour models after {answer['split']}"
    notes = ["The data are simulated."] * view.state.simulated + answer["warnings"]
    notes += [f"{row['sensor']} is skipped. {row['reason']}" for row in answer["skipped"]]
    parts = [
        f"<h1>{escape(title)}</h1>",
        "<p>The 95% band is that of the first model. Click a name in a legend to show it.</p>",
        *(f"<p>{escape(note)}</p>" for note in notes),
    ]
    for name, group in groupby(trials, lambda trial: trial.sensor):
        own = sorted(group, key=lambda trial: trial.model != "auto")
        unit = escape(view.state.sensor(name).unit)
        parts += [f"<h2>{escape(name)}{f' ({unit})' if unit else ''}</h2>", *_table(own)]
        parts.append(_figure(own, unit))
    return answer | {"page": pages.page(title, parts, _STYLE)}


def _table(trials: list[Trial]) -> Iterator[str]:
    yield "<table><tr><th>" + "".join(f'<th colspan="{len(_SCORES)}">{name}' for name in _TITLES)
    yield "<tr><th>Model" + "".join(f"<th>{name}" for name in _SCORES.values()) * len(_TITLES)
    for trial in trials:
        values = (scores[key] for scores in trial.scores for key in _SCORES)
        cells = ("<td>" if value is None else f"<td>{value:.3g}" for value in values)
        yield f"<tr><th>{trial.model}{''.join(cells)}"
    yield "</table>"


def _figure(trials: list[Trial], unit: str) -> str:
    figure = make_subplots(2, shared_xaxes=True, subplot_titles=_TITLES, vertical_spacing=0.1)
    when = times.texts(trials[0].later.times)
    for index in range(len(_TITLES)):
        for trace in _traces(trials, index):
            trace.update(x=when, legendgroup=trace.name, showlegend=not index and bool(trace.mode))
            figure.add_trace(trace, index + 1, 1)
    figure.update_yaxes(title_text=unit).update_layout(template="plotly_white", height=640)
    return pages.drawn(figure)


def _traces(trials: list[Trial], index: int) -> Iterator[go.Scatter]:
    _, low, high = trials[0].bands[index]
    band = {"name": "95% band", "line": {"width": 0}, "fillcolor": "rgba(120, 120, 120, 0.2)"}
    yield go.Scatter(y=low, marker_opacity=0, **band)
    yield go.Scatter(y=high, mode="lines", fill="tonexty", **band)
    for trial in trials:
        yield go.Scatter(
            y=trial.bands[index, 0],
            name=trial.model,
            mode="lines",
            line={"color": qualitative.Dark24[MODELS.index(trial.model)], "width": 1.5},
            visible=trial.model in _SHOWN or len(trials) <= len(_SHOWN) or "legendonly",
        )
    dots = {"color": "black", "size": 4}
    yield go.Scatter(y=trials[0].later.values, name="measured", mode="markers", marker=dots)
