"""STAN: Spatio-Temporal Attention Network for Next Location Recommendation (Luo, Liu and Liu, WWW 2021)."""
