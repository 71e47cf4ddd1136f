"""Monte Carlo dropout over an ensemble as the paper describes it: the reference that inference must match."""

from itertools import pairwise

import torch
from torch import nn


def separate_networks(ensemble):
    """Each member of an ensemble without embeddings, as an ordinary network that ends in a softmax."""
    architecture = ensemble.architecture
    networks = []
    for member, widths in enumerate(architecture.widths):
        layers = []
        for layer, (inputs, outputs) in enumerate(pairwise((architecture.inputs, *widths, 1))):
            weight = ensemble.weights[layer][member, :inputs, :outputs].detach().T
            bias = ensemble.biases[layer][member, 0, :outputs].detach()
            if layer < len(widths):
                layers += [linear(weight, bias), nn.ReLU(), nn.Dropout(architecture.dropout)]
            else:  # two classes, with the logit of genuine at zero
                layers += [
                    linear(torch.cat([0 * weight, weight]), torch.cat([0 * bias, bias])),
                    nn.Softmax(1),
                ]
        networks.append(nn.Sequential(*layers))
    return networks


def linear(weight, bias):
    layer = nn.Linear(weight.shape[1], weight.shape[0], device=weight.device)
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


@torch.inference_mode()
def plain_loop(networks, inputs, passes, masks=None):
    """Fraud probability, entropy and mutual information, with fresh dropout unless `masks` are given."""
    outputs = []
    for member, network in enumerate(networks):
        for draw in range(passes):
            if masks is None:
                outputs.append(network(inputs))
            else:
                outputs.append(with_masks(network, inputs, [mask[member, draw] for mask in masks]))
    outputs = torch.stack(outputs)  # (members × passes, rows, classes)
    mean = outputs.mean(0)
    return mean[:, 1], bits(mean), bits(mean) - bits(outputs).mean(0)


def with_masks(network, values, masks):
    masks = iter(masks)
    for layer in network:
        if isinstance(layer, nn.Dropout):
            values = values * next(masks)[: values.shape[1]] / (1 - layer.p)
        else:
            values = layer(values)
    return values


def bits(distribution):
    return -(distribution * distribution.clamp(min=1e-30).log2()).sum(-1)
