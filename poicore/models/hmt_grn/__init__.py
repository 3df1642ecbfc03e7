"""HMT-GRN: the hierarchical multi-task graph recurrent network (Lim et al., SIGIR 2022)."""
