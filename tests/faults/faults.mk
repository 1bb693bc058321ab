# Bad input, lost peers and hostile surroundings.
