"""AutoMTN: the Auto-Correlation Enhanced Multi-Modal Transformer Network (Qin et al., SIGIR 2022)."""
