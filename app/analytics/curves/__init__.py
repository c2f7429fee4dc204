"""Learning curves for charts and exports: thinned, smoothed, and averaged over seeds."""
