# From the repository's root:  docker compose -f docker/compose.yaml up --build
services:
  trainer:
    image: selfplay-trainer
    build: {context: .., dockerfile: docker/Dockerfile}
    command: [serve, --config, selfplay.yaml, --run-id, soccer, --resume, --port, "5004"]
    init: true
    stop_grace_period: 30s
    volumes:
      - results:/data/results
      - ../selfplay.yaml:/data/selfplay.yaml:ro

  # Joins the player that the config launches. For a Unity build, name its image, and use
  # entrypoint: [/game/Game.x86_64, -batchmode, -nographics, --mlagents-port, "5004"]
  game:
    image: selfplay-trainer
    pull_policy: never
    entrypoint: [python, -m, trainer.games, "builtin:soccer", --mlagents-port, "5004"]
    network_mode: service:trainer  # Unity dials only localhost.
    init: true
    healthcheck: {disable: true}
    depends_on:
      trainer: {condition: service_healthy}

volumes:
  results:
