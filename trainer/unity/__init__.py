"""Unity's protocol: the gRPC server, the codec, side channels, demonstrations and the player launcher."""
