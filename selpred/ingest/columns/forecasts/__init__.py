"""Tables of forecasts: Gaussians, ensembles and quantiles."""
