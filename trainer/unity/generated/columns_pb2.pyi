from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Envelope(_message.Message):
    __slots__ = ("header", "from_game")
    class Header(_message.Message):
        __slots__ = ("status",)
        STATUS_FIELD_NUMBER: _ClassVar[int]
        status: int
        def __init__(self, status: _Optional[int] = ...) -> None: ...
    class Entry(_message.Message):
        __slots__ = ("key", "agents")
        KEY_FIELD_NUMBER: _ClassVar[int]
        AGENTS_FIELD_NUMBER: _ClassVar[int]
        key: str
        agents: bytes
        def __init__(self, key: _Optional[str] = ..., agents: _Optional[bytes] = ...) -> None: ...
    class Step(_message.Message):
        __slots__ = ("entries", "side_channel")
        ENTRIES_FIELD_NUMBER: _ClassVar[int]
        SIDE_CHANNEL_FIELD_NUMBER: _ClassVar[int]
        entries: _containers.RepeatedCompositeFieldContainer[Envelope.Entry]
        side_channel: bytes
        def __init__(self, entries: _Optional[_Iterable[_Union[Envelope.Entry, _Mapping]]] = ..., side_channel: _Optional[bytes] = ...) -> None: ...
    class FromGame(_message.Message):
        __slots__ = ("step", "hello")
        STEP_FIELD_NUMBER: _ClassVar[int]
        HELLO_FIELD_NUMBER: _ClassVar[int]
        step: Envelope.Step
        hello: bytes
        def __init__(self, step: _Optional[_Union[Envelope.Step, _Mapping]] = ..., hello: _Optional[bytes] = ...) -> None: ...
    HEADER_FIELD_NUMBER: _ClassVar[int]
    FROM_GAME_FIELD_NUMBER: _ClassVar[int]
    header: Envelope.Header
    from_game: Envelope.FromGame
    def __init__(self, header: _Optional[_Union[Envelope.Header, _Mapping]] = ..., from_game: _Optional[_Union[Envelope.FromGame, _Mapping]] = ...) -> None: ...

class Scalars(_message.Message):
    __slots__ = ("entries",)
    class Agent(_message.Message):
        __slots__ = ("reward", "done", "interrupted", "id", "forbidden", "group", "group_reward")
        REWARD_FIELD_NUMBER: _ClassVar[int]
        DONE_FIELD_NUMBER: _ClassVar[int]
        INTERRUPTED_FIELD_NUMBER: _ClassVar[int]
        ID_FIELD_NUMBER: _ClassVar[int]
        FORBIDDEN_FIELD_NUMBER: _ClassVar[int]
        GROUP_FIELD_NUMBER: _ClassVar[int]
        GROUP_REWARD_FIELD_NUMBER: _ClassVar[int]
        reward: float
        done: bool
        interrupted: bool
        id: int
        forbidden: bytes
        group: int
        group_reward: float
        def __init__(self, reward: _Optional[float] = ..., done: _Optional[bool] = ..., interrupted: _Optional[bool] = ..., id: _Optional[int] = ..., forbidden: _Optional[bytes] = ..., group: _Optional[int] = ..., group_reward: _Optional[float] = ...) -> None: ...
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[Scalars.Agent]
    def __init__(self, entries: _Optional[_Iterable[_Union[Scalars.Agent, _Mapping]]] = ...) -> None: ...

class Merged(_message.Message):
    __slots__ = ("agents",)
    class Floats(_message.Message):
        __slots__ = ("values",)
        VALUES_FIELD_NUMBER: _ClassVar[int]
        values: _containers.RepeatedScalarFieldContainer[bytes]
        def __init__(self, values: _Optional[_Iterable[bytes]] = ...) -> None: ...
    class Observations(_message.Message):
        __slots__ = ("shapes", "pngs", "floats")
        SHAPES_FIELD_NUMBER: _ClassVar[int]
        PNGS_FIELD_NUMBER: _ClassVar[int]
        FLOATS_FIELD_NUMBER: _ClassVar[int]
        shapes: _containers.RepeatedScalarFieldContainer[bytes]
        pngs: _containers.RepeatedScalarFieldContainer[bytes]
        floats: Merged.Floats
        def __init__(self, shapes: _Optional[_Iterable[bytes]] = ..., pngs: _Optional[_Iterable[bytes]] = ..., floats: _Optional[_Union[Merged.Floats, _Mapping]] = ...) -> None: ...
    class Agents(_message.Message):
        __slots__ = ("observations",)
        OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
        observations: Merged.Observations
        def __init__(self, observations: _Optional[_Union[Merged.Observations, _Mapping]] = ...) -> None: ...
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    agents: Merged.Agents
    def __init__(self, agents: _Optional[_Union[Merged.Agents, _Mapping]] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("header", "to_game")
    class Entry(_message.Message):
        __slots__ = ("key", "actions")
        KEY_FIELD_NUMBER: _ClassVar[int]
        ACTIONS_FIELD_NUMBER: _ClassVar[int]
        key: str
        actions: bytes
        def __init__(self, key: _Optional[str] = ..., actions: _Optional[bytes] = ...) -> None: ...
    class Answer(_message.Message):
        __slots__ = ("entries", "command", "side_channel")
        ENTRIES_FIELD_NUMBER: _ClassVar[int]
        COMMAND_FIELD_NUMBER: _ClassVar[int]
        SIDE_CHANNEL_FIELD_NUMBER: _ClassVar[int]
        entries: _containers.RepeatedCompositeFieldContainer[Reply.Entry]
        command: int
        side_channel: bytes
        def __init__(self, entries: _Optional[_Iterable[_Union[Reply.Entry, _Mapping]]] = ..., command: _Optional[int] = ..., side_channel: _Optional[bytes] = ...) -> None: ...
    class ToGame(_message.Message):
        __slots__ = ("answer",)
        ANSWER_FIELD_NUMBER: _ClassVar[int]
        answer: Reply.Answer
        def __init__(self, answer: _Optional[_Union[Reply.Answer, _Mapping]] = ...) -> None: ...
    HEADER_FIELD_NUMBER: _ClassVar[int]
    TO_GAME_FIELD_NUMBER: _ClassVar[int]
    header: Envelope.Header
    to_game: Reply.ToGame
    def __init__(self, header: _Optional[_Union[Envelope.Header, _Mapping]] = ..., to_game: _Optional[_Union[Reply.ToGame, _Mapping]] = ...) -> None: ...
