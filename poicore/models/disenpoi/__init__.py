"""DisenPOI: Disentangling Sequential and Geographical Influence for POI Recommendation (Qin et al., WSDM 2023)."""
