"""What must be said wherever cutoffs by group are offered."""

LEGAL_WARNING = (
    "Cutoffs by group use the protected attribute at decision time, which is often unlawful. "
    "Take legal advice before you apply them."
)
