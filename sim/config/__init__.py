"""From YAML files and overrides to one configuration for each job."""
