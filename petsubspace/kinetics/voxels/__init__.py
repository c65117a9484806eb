"""From a series to its brain mask, kinetic clusters and denoised voxel maps."""
