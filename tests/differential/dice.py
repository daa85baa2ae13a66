"""Seeded choices."""

import random


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, probability, most, make):
        """With this probability, from one to `most` things, mostly one; otherwise none."""
        count = min(self.randint(1, most), self.randint(1, most)) if self.chance(probability) else 0
        return [make() for _ in range(count)]

    def labels(self, vocabulary, probability=0.8):
        """Each key with this probability, and one of its values."""
        return {key: self.choice(values) for key, values in vocabulary.items() if self.chance(probability)}
