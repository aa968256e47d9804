"""The top-level help, with the commands sorted by what people come to do."""

import click

TOPICS = {
    "Set up": "demo init apply bim users serve",
    "Bring readings in": "import record round sources held imports instrument notes",
    "Watch": "state watch alarms series sensors outliers anomalies report me",
    "Review readings": "correct confirm conflicts compare",
    "Behaviour": "fit predict models evaluate evaluation backtest estimate",
    "Mechanics": "whatif modes earthquake heat seepage fields accuracy",
    "Materials": "invert materials sensitivity jobs",
    "Audit": "events diff trace verify checkpoint archive restore rebuild export",
    "Data for plots": "plot envelope drift span surface",
}


class Topics(click.Group):
    """A group whose help lists its commands under TOPICS."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in TOPICS.items():
            commands = (self.commands[name] for name in names.split() if name in self.commands)
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{each.name:11}", each.get_short_help_str(200)) for each in commands]
                )
