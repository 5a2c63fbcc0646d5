"""Cross-validated, penalised, least angle and subset models."""
