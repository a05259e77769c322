"""What each request held, a screen's settings, and which recording each of its jobs is."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("screens", sa.Column("digest", sa.String(64)))
    op.add_column("screens", sa.Column("settings", sa.LargeBinary))
    for name in ("digest", "content", "recording"):
        op.add_column("jobs", sa.Column(name, sa.String(64)))
    op.add_column("jobs", sa.Column("place_name", sa.Text))
