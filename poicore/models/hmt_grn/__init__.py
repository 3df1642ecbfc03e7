"""HMT-GRN: Hierarchical Multi-Task Graph Recurrent Network for Next POI Recommendation (Lim et al., SIGIR 2022)."""
