"""A command whose --help lists its flags by purpose."""

import click

OWN = "Options"
PURPOSES = {
    "Further outcomes and limits on them": "metric ratio guardrail require-better",
    "Estimates and intervals": "confidence interval outcome-range estimator reward-model action-groups page-model seed",
    "How the policy learns": "learner expert rate baseline mode",
    "Limits on the policy": "explore exclude max-share max-change",
    "The log: its main columns": "action propensity reward loss context categorical continuous",
    "The log: what was on offer": "actions candidates candidate-features action-features shown slot slot-propensity",
    "The log: production's rule, in place of propensities": "logger logged-by",
    "The log: outcomes in a second table": "outcomes window outcome-time missing-outcome",
    "The log: what a row stands for": "id cluster weight count time",
    "The log: which rows to use": "since until where dedupe skip-invalid",
    "Files and output": "output json report sql format trust scheduler help",
}
FEW = 15  # So many flags are as easily read in one list.


class ByPurpose(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (param for param in self.get_params(ctx) if isinstance(param, click.Option))
        records = {option.opts[-1]: record for option in options if (record := option.get_help_record(ctx))}
        sections = {title: [f"--{flag}" for flag in flags.split()] for title, flags in PURPOSES.items()}
        sections = sections if len(records) > FEW else {}
        # A purpose that has only one of its flags here needs no heading.
        sections = {
            title: own for title, flags in sections.items() if len(own := [f for f in flags if f in records]) > 1
        }
        others = [flag for flag in records if not any(flag in flags for flags in sections.values())]
        for title, flags in ({OWN: others} | sections).items():
            if flags:
                with formatter.section(title):
                    formatter.write_dl([records[flag] for flag in flags])
