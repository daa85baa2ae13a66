"""A request's life: whether it is Berth's, on what terms, and what its status is to say."""
