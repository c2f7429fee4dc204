"""What can be asked for: specs, parameters, presets and the checks on them."""
