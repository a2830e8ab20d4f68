"""Programs for `torch.compile`. Those that give a session are shown in the browser too."""

import contextlib
from unittest import mock

import torch
from torch import nn
from torch._dynamo import symbolic_convert

import tracelab


def make_model(params):
    calls = 0

    def layer(x):
        def activation(y):
            def shifted(z):
                nonlocal calls
                calls += 1
                return z + params["bias"]

            return shifted(y).relu()

        return activation(x * params["scale"])

    return layer


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))

    def forward(self, x):
        x = self.layers[0](x).relu()
        torch._dynamo.graph_break()
        x = self.layers[1](x)
        if x.sum() > 0:
            return self.layers[2](x)
        return -x


class Transformer(nn.Module):
    def __init__(self, layers, width=16, words=50):
        super().__init__()
        self.embed = nn.Embedding(words, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 2, 2 * width, batch_first=True) for _ in range(layers)
        )
        self.head = nn.Linear(width, words)

    def forward(self, tokens):
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


def training_step(model, optimiser, tokens):
    loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    loss.backward()
    optimiser.step()
    optimiser.zero_grad()
    return loss.detach()


def report(x):
    y = x.cos()
    print("mean", y.mean())
    return y + 1


def block(x):
    return report(x * 2).sin()


def network(x):
    x = x + 1
    return block(x) * 3


def scaled(x, weights):
    return (x @ weights).relu()


def compiled(function, **options):
    return torch.compile(function, **{"backend": "eager", **options})


def recorded(function, *calls, raises=(), **options):
    """The session of these calls. They must end in the exception, if one is given."""
    torch._dynamo.reset()
    function = compiled(function, **options)
    with contextlib.suppress(raises), tracelab.record(dynamo=True) as session:
        for arguments in calls:
            function(*arguments)
        assert not raises
    assert "recorder failed" not in str(session)
    return session


def missing_key(**options):
    model = make_model({"biases": torch.ones(8), "scale": 2})
    error = torch._dynamo.exc.Unsupported if options.get("fullgraph") else KeyError
    return recorded(model, [torch.ones(4, 8)], raises=error, **options)


def batches():
    weights = torch.ones(8, 4)
    calls = [(torch.ones(size, 8), weights) for size in range(16, 32)]
    return recorded(scaled, *calls, dynamic=False)


def nested_break():
    return recorded(network, [torch.ones(4, 8)])


@contextlib.contextmanager
def faulty_handler(opname):
    """Dynamo's handler of this instruction fails, in inlined frames."""

    def handler(translator, instruction):
        return {}["injected"]

    translator = symbolic_convert.InliningInstructionTranslator
    table = list(translator.dispatch_table)
    table[symbolic_convert.dis.opmap[opname]] = handler
    with mock.patch.object(translator, "dispatch_table", table):
        yield


def injected_fault():
    model = make_model({"bias": torch.ones(8), "scale": 2})
    with faulty_handler("STORE_DEREF"):
        error = torch._dynamo.exc.InternalTorchDynamoError
        return recorded(model, [torch.ones(4, 8)], raises=error)
