"""A Griffe extension for the page of the Python API."""

import griffe


class TidyDocstrings(griffe.Extension):
    def on_object(self, *, obj: griffe.Object, **_: object) -> None:
        for section in obj.docstring.parsed if obj.docstring else []:
            if isinstance(section, griffe.DocstringSectionAdmonition) and section.value.kind == "example":
                section.value.description = f"```python\n{section.value.description}\n```"
            elif isinstance(section, griffe.DocstringSectionParameters):
                for parameter in section.value:
                    parameter.annotation = None  # inspection shows a declared option's type only as `Annotated`
