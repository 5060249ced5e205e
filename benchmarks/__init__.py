"""Benchmarks use the tests' settings and parts, so importing any of them sets Django up."""

import os

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()
