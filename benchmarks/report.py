"""Keeps the figures of a run, so that its parts can be taken one at a time, and shows them."""

import json
from pathlib import Path

import matplotlib.pyplot as plt

DATABASES = ("PostgreSQL", "SQLite")
_COLOURS = ("#1d5c96", "#e0a030", "#4c9a74", "#8d6cab", "#9aa5b1")


class Report:
    def __init__(self, file: Path):
        self._file = file
        kept = json.loads(file.read_text()) if file.exists() else {"rows": {}, "points": {}}
        self._rows, self._points = kept["rows"], kept["points"]
        self.column = ""

    def row(self, title, result):
        print(f"{self.column:<11}{title}: {result}", flush=True)
        self._rows.setdefault(title, {})[self.column] = result
        self._keep()

    def point(self, plot, name, value):
        self._points.setdefault(plot, {}).setdefault(self.column, {})[str(name)] = value
        self._keep()

    def _keep(self):
        self._file.parent.mkdir(exist_ok=True)
        self._file.write_text(json.dumps({"rows": self._rows, "points": self._points}))

    def table(self):
        lines = [["Work", *DATABASES], ["---"] * 3]
        for title, cells in self._rows.items():
            lines.append(
                [title, cells.get(DATABASES[0], cells.get("", "")), cells.get(DATABASES[1], "")]
            )
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def draw(self, folder):
        plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
        plt.rcParams["svg.fonttype"] = "none"
        plots = {"rates": self._rates, "cpu": self._cpu, "soak rates": self._soak}
        for name in plots.keys() & self._points.keys():
            file = folder / f"{name.split()[0]}.svg"
            plots[name](self._points[name]).savefig(file, metadata={"Date": None})

    def _rates(self, points):
        figure, axes = plt.subplots(figsize=(8, 5.5), layout="constrained")
        names = list(dict.fromkeys(name for rates in points.values() for name in rates))
        for shift, (database, colour) in enumerate(zip(DATABASES, _COLOURS, strict=False)):
            rates = points.get(database, {})
            places = [names.index(name) + 0.4 * shift - 0.2 for name in rates]
            bars = axes.barh(places, list(rates.values()), 0.4, color=colour, label=database)
            axes.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=8)
        for peer, rate in self._points.get("peers", {}).get(DATABASES[0], {}).items():
            axes.axvline(rate, color="#333", linestyle="--", linewidth=1, label=peer)
        axes.set_yticks(range(len(names)), names)
        axes.set_xlabel("durable tasks a second")
        axes.invert_yaxis()
        axes.legend(frameon=False)
        return figure

    def _cpu(self, points):
        figure, axes = plt.subplots(figsize=(8, 2.2), layout="constrained")
        parts = dict.fromkeys(part for split in points.values() for part in split)
        left = [0.0] * len(points)
        for part, colour in zip(parts, _COLOURS, strict=False):
            widths = [split.get(part, 0) for split in points.values()]
            axes.barh(list(points), widths, left=left, color=colour, label=part)
            left = [start + width for start, width in zip(left, widths, strict=True)]
        axes.set_xlabel("CPU per task, µs")
        axes.invert_yaxis()
        figure.legend(loc="outside upper center", ncols=len(parts), frameon=False)
        return figure

    def _soak(self, points):
        figure, both = plt.subplots(1, 2, figsize=(8, 2.8), layout="constrained")
        series = {"tasks a second": points, "engines and routers, MB": self._points["soak memory"]}
        for axes, (label, lines) in zip(both, series.items(), strict=True):
            for (database, line), colour in zip(lines.items(), _COLOURS, strict=False):
                axes.plot(list(map(float, line)), list(line.values()), color=colour, label=database)
            axes.set(xlabel="minute", ylabel=label, ylim=(0, axes.get_ylim()[1] * 1.1))
        both[0].legend(frameon=False)
        return figure
