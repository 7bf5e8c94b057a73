"""From a behaviour's sensors to one feature vector."""

from collections.abc import Sequence

import torch
from mlagents_envs.base_env import ObservationSpec
from torch import Tensor, nn

from trainer.errors import TrainerError
from trainer.nets import attention
from trainer.nets.board_layout import board_position
from trainer.nets.image_encoders import BoardEncoder, ImageEncoder
from trainer.nets.layers import HyperLayer, Segments, Stack, join_features, width_of
from trainer.spec import NetworkSpec, is_goal, sensor_kind
from trainer.user_code import user_function


class ConcatenatedObs(list[Tensor]):
    """Vector observations as views of one matrix, `whole`, so that no network has to concatenate them again."""

    def __init__(self, whole: Tensor, widths: Sequence[int]) -> None:
        super().__init__(whole.split(list(widths), 1))
        self.whole, self.widths = whole, widths


class SensorEncoder(nn.Module):
    """Concatenates vectors and encoded images in sensor order, then the encodings of all entities and of a board."""

    def __init__(self, sensors: Sequence[ObservationSpec], network: NetworkSpec) -> None:
        super().__init__()
        self.sensors = nn.ModuleDict()  # the image encoders
        self.widths: dict[int, int] = {}  # of the features of each vector and image, by position
        entity_sizes = {}
        for position, sensor in enumerate(sensors):
            if sensor_kind(sensor) == "image":
                self.sensors[str(position)] = ImageEncoder(sensor, network.vis_encode_type, network.hidden_units)
                self.widths[position] = network.hidden_units
            elif sensor_kind(sensor) == "buffer":
                entity_sizes[position] = sensor.shape[1]
            elif sensor.shape[0]:
                self.widths[position] = sensor.shape[0]
        self.goals = {position: width for position, width in self.widths.items() if is_goal(sensors[position])}

        self.outputs: list[tuple[int | str, int]] = list(self.widths.items())
        self.attention = self.board = None
        if entity_sizes:
            self.attention = attention.EntityAttention(entity_sizes, list(self.widths.items()))
            self.outputs.append(("entities", attention.WIDTH))
        if network.board:
            self.board_position = board_position(sensors, network.board)
            self.board = BoardEncoder(network.board, network.board_order, network.hidden_units)
            self.outputs.append(("board", network.hidden_units))
        if not self.outputs:
            raise TrainerError("the agent has no observations. Add a sensor, or set a Vector Observation size.")

    def forward(self, observations: Sequence[Tensor]) -> tuple[Tensor, Tensor | None]:
        """Returns all features [rows, width of `outputs`], and those of the goal sensors, or None if there are none."""
        encoded = {position: observations[position] for position in self.widths}
        for position, image_encoder in self.sensors.items():
            encoded[int(position)] = image_encoder(observations[int(position)])
        features = []
        if isinstance(observations, ConcatenatedObs):
            features.append(observations.whole)
        elif encoded:
            features.append(join_features(list(encoded.values())))
        if self.attention:
            features.append(self.attention(observations, features[0] if features else None))
        if self.board:
            features.append(self.board(observations[self.board_position]))
        goals = [encoded[position] for position in self.goals]
        return join_features(features), (join_features(goals) if goals else None)


class OwnEncoder(nn.Module):
    """The user's module. Its width is found by running it, so no setting can disagree with it."""

    def __init__(self, sensors: Sequence[ObservationSpec], network: NetworkSpec) -> None:
        super().__init__()
        name = network.encoder_factory or ""
        module, _, function = name.partition(":")
        try:
            factory = user_function(module, function)
            # Always in eval mode: dropout or batch statistics would make learning see another policy than the game.
            self.module: nn.Module = factory(tuple(sensors), **network.encoder_options).eval()
            with torch.no_grad():
                shape = tuple(self.module([torch.zeros(3, *sensor.shape) for sensor in sensors]).shape)
        except Exception as error:
            raise TrainerError(
                f"the encoder {name} failed: {type(error).__name__}: {error}\n"
                "It must be importable from the current folder, take (sensors, **options), and return an nn.Module "
                "that maps a list of observation batches to [batch, width]."
            ) from error
        if len(shape) != 2 or shape[0] != 3:
            raise TrainerError(f"the encoder {name} gave {list(shape)} for a batch of 3. Return [batch, width].")
        self.outputs: Segments = [("own encoder", shape[1])]
        self.goals: dict[int, int] = {}

    def forward(self, observations: Sequence[Tensor]) -> tuple[Tensor, None]:
        # Copies, since the actor and the critic read the same batch and a user's module may work in place.
        return self.module([obs.clone() for obs in observations]), None


def build_encoder(sensors: Sequence[ObservationSpec], network: NetworkSpec) -> SensorEncoder | OwnEncoder:
    return OwnEncoder(sensors, network) if network.encoder_factory else SensorEncoder(sensors, network)


class Body(nn.Module):
    """Maps normalised observations to features [rows, hidden_units], by an encoder and `num_layers` dense layers.

    With goal sensors and `goal_conditioning_type: hyper`, the last layer's weights are generated from the goal.
    """

    def __init__(self, sensors: Sequence[ObservationSpec], network: NetworkSpec) -> None:
        super().__init__()
        self.encoder = build_encoder(sensors, network)
        self.width = network.hidden_units
        goals: Segments = list(self.encoder.goals.items()) if network.goal_conditioning_type == "hyper" else []
        depth = network.num_layers - 1 if goals else network.num_layers
        self.layers = Stack(self.encoder.outputs, self.width, depth)
        self.hyper = HyperLayer(width_of(self.layers.outputs), self.width, goals) if goals else None

    def forward(self, observations: Sequence[Tensor]) -> Tensor:
        features, goal = self.encoder(observations)
        features = self.layers(features)
        return self.hyper(features, goal) if self.hyper else features
