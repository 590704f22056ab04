"""Folders laid out as CUDA toolkits are."""


def install_toolkit(home, version, layout="version.json"):
    major, minor = map(int, version.split("."))
    name, text = {
        "version.json": ("version.json", '{"cuda" : {"name" : "CUDA SDK", "version" : "%s.1"}}'
                         % version),
        "version.txt": ("version.txt", f"CUDA Version {version}.243"),
        "header": ("include/cuda.h", f"#define CUDA_VERSION {major * 1000 + minor * 10}"),
        "conda": (f"conda-meta/cuda-nvcc-{version}.85-0.json", "{}")}[layout]
    for path, content in ((name, text), ("bin/nvcc", f"#!/bin/sh\necho {version}"),
                          ("lib64/libcudart.so", "")):
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(content + "\n")
    (home / "bin/nvcc").chmod(0o755)
    return home
