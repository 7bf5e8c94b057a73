"""Plain data as YAML that reads back the same, here and under YAML 1.1."""

from __future__ import annotations

import io
import json
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import SafeRepresenter

_WORD = re.compile(r"(?!(?i:true|false|yes|no|on|off|y|n|null)$)[^\W\d_][\w./-]*")


class _Representer(SafeRepresenter):
    def represent_text(self, text: str) -> ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if _WORD.fullmatch(text) else '"')

    def represent_number(self, number: float) -> ScalarNode:
        # Scripts that read configuration.yaml with PyYAML would take 1e-05, which has no point, for text.
        return self.represent_scalar("tag:yaml.org,2002:float", re.sub(r"^(-?\d+)e", r"\1.0e", repr(number)))


_Representer.add_representer(str, _Representer.represent_text)
_Representer.add_representer(float, _Representer.represent_number)


def to_yaml(plain: dict[str, Any]) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.width = 2**20
    # Invisible characters are escaped, since reading a file tidies them away.
    yaml.allow_unicode = json.dumps(plain, ensure_ascii=False).isprintable()
    yaml.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    yaml.dump(plain, text)
    return text.getvalue()
