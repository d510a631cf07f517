"""Run folders of HELM: a run for each folder, and one for the subjects of a scenario."""
