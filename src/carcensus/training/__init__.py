"""Labelled sets, fitting, distillation and evaluation."""
