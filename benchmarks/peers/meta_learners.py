"""Other few-shot learners, on the inputs, the encoder and the episodes of Dubio's own.

Each is trained on the episodes of all banks in turn, which is the most that a federation could give it.
Called with the inputs of ordinary traffic and of later rows, it returns what scores those rows from cases.
"""

from copy import deepcopy
from itertools import cycle, islice

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from dubio.models.fewshot.encoders import DIMENSIONS, Perceptron
from dubio.models.fewshot.episodes import BYSTANDERS, MEMBERS, WAYS, Episodes


class Episodic(nn.Module):
    LEARNING_RATE = 1e-3

    def __init__(self, learner):
        super().__init__()
        self.inputs, self.encoder = learner.inputs, Perceptron(learner.encoder.first.in_features)

    def fit(self, banks, episodes):
        optimizer = torch.optim.Adam(self.parameters(), self.LEARNING_RATE, fused=True)
        rng = np.random.default_rng(torch.initial_seed())
        for bank in islice(cycle(Episodes(bank, rng) for bank in banks), episodes):
            episode = bank.draw()
            kinds, genuine = self.inputs(episode.features).split([WAYS * MEMBERS, BYSTANDERS])
            optimizer.zero_grad()
            alike = episode.belongs[: WAYS * MEMBERS].reshape(WAYS, MEMBERS, WAYS).all(1)
            self.learn(kinds.view(WAYS, MEMBERS, -1), genuine, episode.shots, torch.from_numpy(alike))
            optimizer.step()
        return self


class Metric(Episodic):
    """Classifies a query among the kinds and one more class, of genuine payments."""

    def __init__(self, learner, scale):
        super().__init__(learner)
        self.log_scale = nn.Parameter(torch.tensor(scale).log())

    def learn(self, kinds, genuine, shots, alike):
        """An episode may hold one type several times. Any class that is `alike` then counts as right."""
        kinds, (known, unknown) = self.encoder(kinds), self.encoder(genuine).chunk(2)
        queries = torch.cat([kinds[:, shots:].flatten(0, 1), unknown])
        right = torch.block_diag(alike.repeat_interleave(MEMBERS - shots, 0), torch.ones(len(unknown), 1))
        logits = [self.logits(queries, support, known.mean(0)) for support in (kinds[:, :shots], known[None])]
        (-(torch.hstack(logits).log_softmax(1) + right.log()).logsumexp(1).mean()).backward()

    def forward(self, traffic, rows):
        genuine, queries = self.encoder(traffic[-1000:]), self.encoder(rows)
        centre, usual = genuine.mean(0), self.logits(queries, genuine[None], genuine.mean(0))
        return lambda cases: (self.logits(queries, self.encoder(cases)[None], centre) - usual)[:, 0]


class Matching(Metric):
    """Vinyals et al., 2016: attention over all support rows, by their cosines to the query."""

    def __init__(self, learner):
        super().__init__(learner, 10.0)

    def logits(self, queries, support, centre):
        queries, support = (functional.normalize(points - centre, dim=-1) for points in (queries, support))
        return (self.log_scale.exp() * torch.einsum("qd,ksd->qks", queries, support)).logsumexp(2)


class Prototypical(Metric):
    """Snell et al., 2017: the squared distance to each class's mean."""

    def __init__(self, learner):
        super().__init__(learner, 0.2)

    def logits(self, queries, support, _):
        return -self.log_scale.exp() * torch.cdist(queries, support.mean(1)).square()


class FirstOrderMaml(Episodic):
    """Finn et al., 2017: starting weights from which a few steps of descent learn one kind."""

    STEPS, STEP_SIZE, TASKS = 5, 0.1, 2

    def __init__(self, learner):
        super().__init__(learner)
        self.encoder.log_weights.requires_grad_(False)  # their scale is made for Adam
        self.head = nn.Linear(DIMENSIONS, 1)

    def learn(self, kinds, genuine, shots, _):
        known, unknown = genuine.chunk(2)
        for kind in kinds[: self.TASKS]:
            adapted = self.adapted(kind[:shots], known)
            balanced_loss(adapted, kind[shots:], unknown).backward()
            for own, its in zip(self.parameters(), adapted.parameters(), strict=True):
                own.grad = its.grad if own.grad is None else own.grad + its.grad

    @torch.enable_grad()
    def adapted(self, cases, genuine):
        network = deepcopy(nn.Sequential(self.encoder, self.head))
        optimizer = self.inner_optimizer(network)
        for _ in range(self.STEPS):
            balanced_loss(network, cases, genuine[torch.randperm(len(genuine))[:BYSTANDERS]]).backward()
            optimizer.step()
            optimizer.zero_grad()
        return network

    def inner_optimizer(self, network):
        return torch.optim.SGD(network.parameters(), self.STEP_SIZE)

    def forward(self, traffic, rows):
        return lambda cases: self.adapted(cases, traffic)(rows)[:, 0]


class FineTuning(FirstOrderMaml):
    """No meta-learning: a classifier of the known frauds, which then trains on the cases."""

    STEPS, STEP_SIZE = 10, 0.01

    def fit(self, banks, episodes):
        network = nn.Sequential(self.encoder, self.head)
        optimizer = torch.optim.Adam(self.parameters(), self.LEARNING_RATE, fused=True)
        classes = [(bank.features[bank.is_fraud], bank.features[~bank.is_fraud]) for bank in banks]
        for bank in islice(cycle(classes), episodes):
            frauds, genuine = (self.inputs(rows[torch.randint(len(rows), [128]).numpy()]) for rows in bank)
            optimizer.zero_grad()
            balanced_loss(network, frauds, genuine).backward()
            optimizer.step()
        return self

    def inner_optimizer(self, network):
        return torch.optim.Adam(network.parameters(), self.STEP_SIZE, fused=True)


def balanced_loss(network, frauds, genuine):
    return functional.softplus(-network(frauds)).mean() + functional.softplus(network(genuine)).mean()


PEERS = {
    "matching network": Matching,
    "prototypical network": Prototypical,
    "first-order MAML": FirstOrderMaml,
    "fine-tuning": FineTuning,
}
