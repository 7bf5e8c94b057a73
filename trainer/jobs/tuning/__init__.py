"""`trainer tune`: what is searched, how trials run, and the rounds in which they are judged."""
