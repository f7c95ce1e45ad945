"""S-FINCH: FINCH's hierarchy, kept exact as rows come and go.

Each level is told which of its nodes changed. It finds their first neighbours, and whose first
neighbour they have become (``links``). It regroups the components that those links touch
(``nodes``), and tells the next level which of them changed (``hierarchy``). An update works in
place, and logs what is needed to go back if it fails (``undo``).
"""
