"""Finding reviews by any text in them: `texts` says what is searched, `index` stores it, `query` reads it."""
