# The modules. Each is modules/<kind>_<name>.la.
