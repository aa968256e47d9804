"""A study's plots, as one web page that needs no network."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from html import escape

import numpy as np
from plotly import graph_objects as go

from damtwin.events.catalog.sensitivity import Place, SensitivityStudied
from damtwin.solver.mesh.elements import Array
from damtwin.solver.mesh.model import Mesh
from damtwin.solver.mesh.skin import skin_of
from damtwin.solver.uncertainty.surrogates import POOR
from damtwin.twin.queries.sensitivity import OVERALL
from damtwin.twin.studies import pages

_TITLES = {
    "sobol_first": "First-order Sobol index",
    "sobol_total": "Total Sobol index",
    "spearman": "Spearman rank correlation",
    "forest": "Random-forest importance",
}
_MODES_DRAWN = 10


@dataclass(frozen=True)
class Plots:
    """`maps` holds, by index and then by response, the maps that exist."""

    study: SensitivityStudied
    mesh: Mesh
    maps: Mapping[str, Mapping[str, Array]]

    def page(self, title: str) -> str:
        """Return the HTML."""
        figures = [self._map(index) for index in _TITLES if self.maps[index]]
        figures += [*self._groups(), self._spectrum(), self._errors(), *self._extras()]
        settings = (f"{key}: {value}" for key, value in self.study.settings.items() if value)
        lines = [", ".join(settings).replace("_", " "), *self.study.notes, *self._advice()]
        parts = [f"<h1>{escape(title)}</h1>", *(f"<p>{escape(line)}</p>" for line in lines)]
        styled = (figure.update_layout(template="plotly_white", height=560) for figure in figures)
        return pages.page(title, [*parts, *map(pages.drawn, styled)])

    def _map(self, index: str) -> go.Figure:
        skin = skin_of(self.mesh)
        points, cells = np.zeros((3, len(skin.nodes))), skin.faces[:, 0]
        points[self.mesh.axes] = self.mesh.nodes[skin.nodes].T
        maps = sorted(self.maps[index].items(), key=lambda item: item[0] != OVERALL)
        shown = {escape(name): row[cells].astype(float).round(6).tolist() for name, row in maps}
        surface = go.Mesh3d(
            dict(zip("xyzijk", (*points, *skin.triangles.T), strict=True)),
            intensity=next(iter(shown.values())),
            intensitymode="cell",
            colorscale="RdBu_r" if index == "spearman" else "YlOrRd",
            cmid=0 if index == "spearman" else None,
            flatshading=True,
            lighting={"ambient": 0.9, "diffuse": 0.2, "specular": 0, "facenormalsepsilon": 0},
        )
        buttons = [{"label": name, "args": [{"intensity": [row]}]} for name, row in shown.items()]
        eye = (0, -1.7, 0) if self.mesh.dimension == 2 else (1.1, -0.3, 0.35)
        sides = np.maximum(np.ptp(points, axis=1) / np.ptp(points, axis=1).max(), 0.01)
        return go.Figure(surface).update_layout(
            title=_TITLES[index],
            scene={"aspectratio": _by_axis(sides), "camera": {"eye": _by_axis(eye)}},
            margin={"t": 50, "b": 0},
            updatemenus=[{"buttons": buttons}],
        )

    def _advice(self) -> Iterator[str]:
        for region in self.study.regions:
            yield (
                f"Inspect within {region.radius:.0f} m of {_where(region)}, which holds "
                f"{region.share:.0%} of the overall map."
            )
        for place in self.study.next_sensors:
            yield (
                f"Measuring the modulus at {_where(place)} would explain a further "
                f"{place.share:.1%} of the variance."
            )

    def _groups(self) -> Iterator[go.Figure]:
        for kind, names in {"section": self.study.sections, "zone": self.study.zones}.items():
            if len(names) > 1 and (rows := self.maps[f"{kind}s.sobol_first"]):
                x, y, z = list(map(escape, rows)), list(map(escape, names)), list(rows.values())
                cells = go.Heatmap(x=x, y=y, z=np.transpose(z), colorscale="YlOrRd")
                yield go.Figure(cells).update_layout(
                    title=f"{_TITLES['sobol_first']} by {kind}", yaxis_type="category"
                )

    def _spectrum(self) -> go.Figure:
        lines = [
            go.Scatter(y=np.cumsum(row) / row.sum(), name=name)
            for name, row in self._of_frequencies("sobol_first").items()
        ]
        return _chart(lines, "Cumulative spectrum", "Element", "Share of the first-order indices")

    def _errors(self) -> go.Figure:
        responses = self.study.responses
        names = [escape(each.name) for each in responses]
        bars = [
            go.Bar(x=names, y=[each.loo_error for each in responses], name="Leave-one-out"),
            go.Bar(x=names, y=[each.validation_error for each in responses], name="Validation"),
        ]
        figure = _chart(bars, f"Errors of the surrogates; above {POOR} is poor", "", "Error")
        return figure.update_yaxes(type="log", exponentformat="power").add_hline(POOR)

    def _extras(self) -> Iterator[go.Figure]:
        lines = [
            go.Scatter(x=list(each.convergence), y=list(each.convergence.values()), name=each.name)
            for each in self.study.responses
            if each.convergence and each.mode and each.mode <= _MODES_DRAWN
        ]
        if lines:
            figure = _chart(lines, "Convergence", "Samples", "Validation error")
            yield figure.update_xaxes(type="log").update_yaxes(type="log", exponentformat="power")
        for index in ("sobol_first", "spearman") if self.maps["forest"] else ():
            points = [
                go.Scatter(x=row, y=self.maps[index][name], name=name, mode="markers")
                for name, row in self._of_frequencies("forest").items()
            ]
            yield _chart(points, "Agreement", _TITLES["forest"], _TITLES[index])

    def _of_frequencies(self, index: str) -> dict[str, Array]:
        names = (f"frequency_{mode + 1}" for mode in range(_MODES_DRAWN))
        return {name: self.maps[index][name] for name in names if name in self.maps[index]}


def _chart(traces: list[object], title: str, x: str, y: str) -> go.Figure:
    return go.Figure(traces).update_layout(title=title, xaxis_title=x, yaxis_title=y)


def _by_axis(values: Iterable[float]) -> dict[str, float]:
    return dict(zip("xyz", values, strict=True))


def _where(place: Place) -> str:
    return f"{place.position} in {', '.join(filter(None, (place.section, place.zone)))}"
