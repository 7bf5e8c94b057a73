"""What the tests share: small games, a loop without sockets, and the real process."""
