"""What the pages share: the chosen case, maps, charts and widgets."""
