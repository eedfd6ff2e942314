"""Plans for people: the text report, Graphviz, plots and HTML."""
