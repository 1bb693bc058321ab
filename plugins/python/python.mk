# What `tutti exec` puts on PYTHONPATH. pyproject.toml builds the package.
sitedir = $(moduledir)/python
dist_site_DATA = plugins/python/site/sitecustomize.py
