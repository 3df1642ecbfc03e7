"""DisenPOI: disentangled sequential and geographical influence (Qin et al., WSDM 2023)."""
