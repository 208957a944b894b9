"""Text rewrites that let g++ build CUDA source and give it the GPU's arithmetic."""

import re

_STRING = r'"(?:\\.|[^"\\])*"'


def host_source(source, name_expression):
    """A C++ file that exports one kernel of `source`. Line numbers stay those of `source`."""
    source = re.sub(rf"({_STRING})|//[^\n]*|/\*.*?\*/", _without_comment, source, flags=re.S)
    dynamic = r"extern __shared__ (?:__align__\(\d+\) )?(\w+) (\w+)\[\];"
    source = re.sub(dynamic, r"\1* const \2 = (\1*)emu::dynamic_shared;", source)
    source = _replace_calls(source, r"\basm(?:\s+volatile)?", _instruction)
    source = _replace_calls(source, r"\b__launch_bounds__", _launch_bounds)
    # AddressSanitizer guards a template's __shared__ variables only if they have internal linkage.
    return (
        '#include "entry.h"\n#include "ptx.h"\n#include "language.h"\n'
        f'namespace {{\n#line 1 "kernel.cu"\n{source}\n}}\nEMU_EXPORT({name_expression})\n'
    )


def _without_comment(match):
    return match[1] or " " + "\n" * match[0].count("\n")


def _closing(text, start):
    """The position of the parenthesis that closes the one just before `start`."""
    depth = 1
    for token in re.compile(rf"{_STRING}|[()]").finditer(text, start):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            return token.start()
    raise ValueError(f"unbalanced parentheses at {text[start : start + 60]!r}")


def _replace_calls(source, keyword, rewrite):
    """Replace each `keyword(inside) rest` with `rewrite(inside, rest)`."""
    for match in reversed(list(re.finditer(rf"{keyword}\s*\(", source))):
        end = _closing(source, match.end())
        lines = "\n" * source.count("\n", match.start(), end)
        inside, rest = source[match.end() : end], lines + source[end + 1 :]
        source = source[: match.start()] + rewrite(inside.replace("\n", " "), rest)
    return source


def _launch_bounds(inside, rest):
    return rest.replace("{", f"{{ emu::launch_bounds({inside});", 1)


def _instruction(inside, rest):
    template = re.match(rf"(?:\s*{_STRING})+", inside)[0]
    text = re.sub(r"\\[nt]", " ", "".join(s[1:-1] for s in re.findall(_STRING, template)))
    parsed = re.fullmatch(r"\s*([\w.]+)(?:\s+(\{[^}]*\}|%\d+|(?=\[))([^;]*))?;\s*", text)
    if not parsed:
        raise ValueError(f"only single PTX instructions are emulated, not {text!r}")
    opcode, targets, sources = parsed.groups("")
    operands = [
        (match[1], inside[match.end() : _closing(inside, match.end())])
        for match in re.finditer(r'"([=+]?)\w"\s*\(', inside)
    ]

    def expressions(registers, allowed):
        for register in re.findall(r"[^\s,{}\[\]]+", registers):
            if register.isdigit() and opcode.startswith("cp."):
                yield register
                continue
            if not re.fullmatch(r"%\d+", register):
                raise ValueError(f"only numbered operands are emulated, not {register} in {text!r}")
            modifier, expression = operands[int(register[1:])]
            if modifier not in allowed:
                raise ValueError(f"{register} has the wrong constraint for its use in {text!r}")
            yield f"({expression})"

    values = [*expressions(targets, ("=", "+")), *expressions(sources, ("", "+"))]
    return f"emu::ptx::{opcode.replace('.', '_')}({', '.join(values)}){rest}"


# The processor's own flush-to-zero mode would hit float64 and the PTX instructions as well, so each
# float32 instruction that the compiler emits is wrapped instead, using three reserved registers.
RESERVED_REGISTERS = ("xmm13", "xmm14", "xmm15")
_FLOAT32 = re.compile(
    r"\t(v(?:add|sub|mul|div|min|max|sqrt|round|u?comi|cmp\w+|fn?m(?:add|sub)\d+|cvtsd2)ss"
    r"|vcvtss2sd)\t(.*)"
)
_CONSTANTS = """
.section .rodata
.balign 16
.Lexponent: .fill 4, 4, 0x7f800000
.Lzero: .fill 4, 4, 0
"""


def flush_to_zero(assembly):
    """x86-64 assembly in which compiled float32 arithmetic treats subnormals as zero."""
    lines, handwritten = [], False
    for line in assembly.splitlines():
        handwritten = {"#APP": True, "#NO_APP": False}.get(line, handwritten)
        match = not handwritten and _FLOAT32.fullmatch(line)
        lines += _flushing(match[1], match[2].split(", ")) if match else [line]
    return "\n".join(lines) + _CONSTANTS


def _flushing(opcode, operands):
    compares = "comi" in opcode
    last = operands[-1]
    sources = [i for i in range(len(operands) - (not compares)) if operands[i][0] != "$"]
    if opcode.startswith(("vcvt", "vsqrt", "vround")):
        sources = sources[: 0 if opcode == "vcvtsd2ss" else 1]
    lines = []
    for i, spare in zip(sources, ("%xmm14", "%xmm15"), strict=False):
        lines += _flush(operands[i], spare)
        operands[i] = spare
    if opcode.startswith("vf"):
        lines += _flush(last, last)
    lines.append(f"{opcode} {', '.join(operands)}")
    if not (compares or opcode.startswith(("vcmp", "vcvtss2sd"))):
        lines += _flush(last, last)
    return lines


def _flush(source, target):
    """Copy a float, keeping only its sign if its exponent is zero. No flags change."""
    if not source.startswith("%xmm"):
        return [f"vmovss {source}, {target}", *_flush(target, target)]
    return [
        f"vpand .Lexponent(%rip), {source}, %xmm13",
        "vpcmpeqd .Lzero(%rip), %xmm13, %xmm13",
        "vpsrld $1, %xmm13, %xmm13",
        f"vpandn {source}, %xmm13, {target}",
    ]
