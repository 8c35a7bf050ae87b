#!/usr/bin/env python3
"""Records what a real program asks of its allocator on the GPU: record.py PROGRAM > PROGRAM.trace.

In a trace, `+ BYTES` makes the next block, numbered from 0, and `- NUMBER` frees one. The models are the libraries'
own, with random weights and data, so nothing is downloaded.
"""

import random
import sys
from collections.abc import Callable, Iterable, Iterator

MOST_BLOCKS = 24_000

Event = tuple[int, int]  # an address, and the bytes allocated there or 0 for its free


def trace_lines(events: Iterable[Event]) -> Iterator[str]:
    numbers: dict[int, int] = {}
    count = 0
    for address, size in events:
        if size > 0 and count == MOST_BLOCKS:
            return
        if size > 0:
            numbers[address] = count
            count += 1
            yield f"+ {size}"
        elif address in numbers:
            yield f"- {numbers.pop(address)}"


def of_torch(program: Callable[[], None]) -> list[Event]:
    import torch

    torch.manual_seed(0)
    torch.cuda.memory._record_memory_history(context=None, max_entries=10**7)
    program()
    return [(entry["addr"], entry["size"] if entry["action"] == "alloc" else 0)
            for entry in torch.cuda.memory._snapshot()["device_traces"][0]
            if entry["action"] in ("alloc", "free_requested")]


def of_cupy(program: Callable[[], None]) -> list[Event]:
    import cupy

    events: list[Event] = []

    class Recorder(cupy.cuda.MemoryHook):
        name = "recorder"

        def malloc_postprocess(self, **block: int) -> None:
            if block["mem_ptr"]:
                events.append((block["mem_ptr"], block["mem_size"]))

        def free_postprocess(self, **block: int) -> None:
            events.append((block["mem_ptr"], 0))

    with Recorder():
        program()
    return events


def convolution() -> None:
    """ResNet-50 in mixed precision on images that grow, with an evaluation after each size."""
    import torch
    import torchvision

    model = torchvision.models.resnet50().cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for side in (128, 160, 192, 224):
        for _ in range(3):
            images, labels = torch.randn(96, 3, side, side, device="cuda"), torch.randint(1000, (96,), device="cuda")
            with torch.autocast("cuda", torch.bfloat16):
                loss = torch.nn.functional.cross_entropy(model.train()(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        with torch.no_grad():
            model.eval()(torch.randn(200, 3, side + 32, side + 32, device="cuda"))


def detection() -> None:
    """Mask R-CNN, training on images of varying shape with varying numbers of objects."""
    import torch
    import torchvision

    model = torchvision.models.detection.maskrcnn_resnet50_fpn(weights=None, weights_backbone=None).cuda().train()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    for _ in range(8):
        images, targets = [], []
        for _ in range(4):
            height, width, count = random.randint(400, 800), random.randint(400, 800), random.randint(1, 20)
            corners = 200 * torch.rand(count, 2, device="cuda")
            images.append(torch.rand(3, height, width, device="cuda"))
            targets.append({"boxes": torch.cat([corners, corners + 20 + 170 * torch.rand_like(corners)], 1),
                            "labels": torch.randint(1, 91, (count,), device="cuda"),
                            "masks": torch.randint(2, (count, height, width), device="cuda", dtype=torch.uint8)})
        optimizer.zero_grad()
        sum(model(images, targets).values()).backward()
        optimizer.step()


def graph_network() -> None:
    """A graph attention network, training on graphs of 20,000 to 150,000 nodes."""
    import torch
    import torch_geometric

    model = torch_geometric.nn.models.GAT(100, 128, num_layers=3, out_channels=40, heads=4, dropout=0.2).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(80):
        nodes = random.randint(20_000, 150_000)
        edges = torch.randint(nodes, (2, int(nodes * random.uniform(4, 12))), device="cuda")
        features, labels = torch.randn(nodes, 100, device="cuda"), torch.randint(40, (nodes,), device="cuda")
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(features, edges), labels).backward()
        optimizer.step()


def multigrid() -> None:
    """Conjugate gradients with a smoothed-aggregation preconditioner in CuPy, on Poisson problems of several sizes."""
    import cupy
    import numpy
    import scipy.sparse
    from cupyx.scipy import sparse
    from cupyx.scipy.sparse import linalg

    def hierarchy(side: int) -> list[tuple]:
        line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(side, side))
        matrix = sparse.csr_matrix(scipy.sparse.csr_matrix(scipy.sparse.kronsum(line, line)))
        levels = []
        while side > 8:
            groups = scipy.sparse.csr_matrix((numpy.ones(side), (numpy.arange(side), numpy.arange(side) // 3)))
            tentative = sparse.csr_matrix(scipy.sparse.csr_matrix(scipy.sparse.kron(groups, groups)))
            weights = 0.6 / matrix.diagonal()
            prolong = tentative - sparse.diags(weights).tocsr() @ (matrix @ tentative)
            restrict = prolong.T.tocsr()
            levels.append((matrix, weights, prolong, restrict))
            matrix, side = restrict @ (matrix @ prolong), groups.shape[1]
        return levels

    def cycle(levels: list[tuple], residual: cupy.ndarray) -> cupy.ndarray:
        matrix, weights, prolong, restrict = levels[0]
        guess = weights * residual
        if len(levels) > 1:
            guess = guess + prolong @ cycle(levels[1:], restrict @ (residual - matrix @ guess))
        return guess + weights * (residual - matrix @ guess)

    for side in (600, 1100, 2000, 800, 1500, 2400, 1000, 1800):
        levels = hierarchy(side)
        matrix = levels[0][0]
        preconditioner = linalg.LinearOperator(matrix.shape, lambda vector: cycle(levels, vector), dtype=float)
        linalg.cg(matrix, cupy.ones(side * side), M=preconditioner, maxiter=30)


PROGRAMS = {"convolution": (of_torch, convolution), "detection": (of_torch, detection),
            "graph-network": (of_torch, graph_network), "multigrid": (of_cupy, multigrid)}

if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in PROGRAMS:
        sys.exit(f"Name one of these programs: {', '.join(PROGRAMS)}.")
    random.seed(0)
    recorder, chosen = PROGRAMS[sys.argv[1]]
    print("\n".join(trace_lines(recorder(chosen))))
