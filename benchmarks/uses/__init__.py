"""The ways to use dhmd. Each takes a sample, a folder and an exit stack, and prepares a `Use`."""

from uses import files, models, noises, outputs

USES = files.USES | noises.USES | outputs.USES | models.USES
