"""Reviews for an audit: the `evidence` of one, and the `decisions` of a period as a data set."""
