# One suite for each kind of component, and for the collectives.
